"""From a plan to text: the spliced PTX, and the sources to compile."""
