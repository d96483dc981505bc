// The helpers that generated bodies are made of, and that hand-written ones may use. See docs/bodies.md.
#pragma once
#include "floats.h"
#include "fp8.h"
#include "imitations.h"
#include "integer.h"
#include "lanes.h"
#include "memory.h"
#include "products.h"
#include "surface.h"
#include "texture.h"
#include "warp.h"
#include "wide.h"
#include "wmma.h"
