// What AMD's intrinsics and libraries do, written for NVIDIA's instruction set. Meanings follow the RDNA3 and RDNA4
// ISA documents, in wave32.
//
// A function that a body calls but does not define is replaced by the SHIM of that name, which must have the same
// type. A name without a SHIM makes a verdict inconclusive. To support more, add a header to this list.

#include "shim.h"

#include "primitives.h"

#include "floats.h"
#include "images.h"
#include "integers.h"
#include "lanes.h"
#include "matrices.h"
#include "workgroup.h"
