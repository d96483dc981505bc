"""Running a code object on an AMD GPU, through the HIP runtime. It has met a stand-in for that, and no card.

device    what is refused, and the child process that the work is done in
runs      the launches, repeated from the same inputs and timed
images    the objects that the handles of textures and surfaces point to
runtime   the calls into HIP, through AMD's binding
"""
