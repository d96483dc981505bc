"""The HTML report: what to draw is worked out here, and how in `templates/report`.

page         a build's page, and the index of a batch
network      the page of a port
kernel_map   live registers, phases and cuts along the kernel
columns      the diff, side by side
cycles       where the modelled cycles go, with the machine code
heat         where the two sides disagree
"""
