// A stand-in for libamdhip64, compiled against HIP's own headers, so every type and signature is the real one.
// Memory and kernels are executor.py's, in the Python that loads this. Device addresses cannot be read by the host.
//
// STAND_IN_CARDS lists architectures, with commas. STAND_IN_FAULT plants one fault.
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <hip/hip_runtime_api.h>
#include <elf.h>

struct ihipModule_t { const void *image; };
struct ihipModuleSymbol_t { char name[256]; };
struct hipArray { size_t pixels, row_bytes, rows; unsigned flags; };
struct ihipEvent_t { double at; int is_recorded, is_complete; };

static int device;
static double clock_ms;
static hipError_t pending;  // a kernel's failure shows only when it is waited for

static int has_fault(const char *name) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && !strcmp(fault, name);
}

// The architecture of a card, or 0 past the last.
static int architecture(int number, char *name) {
    const char *cards = getenv("STAND_IN_CARDS");
    for (cards = cards ? cards : "gfx1201"; number > 0 && *cards; cards++) number -= *cards == ',';
    return sscanf(cards, "%63[^,]", name) == 1;
}

// Calls a function of executor.py, which gives a number, or a negative one for a refusal.
static double executor(const char *function, const char *format, ...) {
    PyGILState_STATE state = PyGILState_Ensure();
    va_list list;
    va_start(list, format);
    PyObject *arguments = Py_VaBuildValue(format, list);
    va_end(list);
    PyObject *module = PyImport_ImportModule("tests.run.hip.executor");
    PyObject *result = module ? PyObject_CallObject(PyObject_GetAttrString(module, function), arguments) : NULL;
    if (!result) {
        PyErr_Print();
        abort();
    }
    double value = PyFloat_AsDouble(result);
    PyGILState_Release(state);
    return value;
}

hipError_t hipGetDeviceCount(int *count) {
    char name[64];
    for (*count = 0; architecture(*count, name); ++*count) {}
    return *count ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int number) {
    memset(properties, 0, sizeof *properties);
    if (!architecture(number, properties->gcnArchName)) return hipErrorInvalidDevice;
    sprintf(properties->name, "Stand-in %d", number);
    properties->sharedMemPerBlock = has_fault("small-lds") ? 64 : 65536;
    properties->maxGridSize[0] = has_fault("small-grid") ? 1 : 2147483647;
    properties->maxGridSize[1] = properties->maxGridSize[2] = 65536;
    return hipSuccess;
}

hipError_t hipSetDevice(int number) {
    char name[64];
    device = number;
    return architecture(number, name) ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
    const Elf64_Ehdr *header = image;
    char name[64];
    if (memcmp(image, ELFMAG, SELFMAG)) return hipErrorInvalidImage;
    architecture(device, name);
    Py_ssize_t size = header->e_shoff + header->e_shnum * header->e_shentsize;
    if (executor("load", "(y#s)", image, size, name) < 0) return hipErrorNoBinaryForGpu;
    *module = calloc(1, sizeof **module);
    return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *name) {
    if (!module || executor("find_kernel", "(s)", name) < 0) return hipErrorNotFound;
    *function = calloc(1, sizeof **function);
    snprintf((*function)->name, sizeof (*function)->name, "%s", name);
    return hipSuccess;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *bytes, hipModule_t module, const char *name) {
    double found = executor("variable_address", "(s)", name);
    if (!module || found < 0 || has_fault("no-symbols")) return hipErrorNotFound;
    *address = (void *)(size_t)found;
    *bytes = executor("variable_size", "(s)", name);
    return hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) {
    if (has_fault("full")) return hipErrorOutOfMemory;
    *address = size ? (void *)(size_t)executor("allocate", "(n)", size) : NULL;
    return hipSuccess;
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void *from, size_t size) {
    return executor("upload", "(KKn)", to, from, size) < 0 ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) {
    return executor("download", "(KKn)", to, from, size) < 0 ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t size) {
    return executor("copy", "(KKn)", to, from, size) < 0 ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipMallocArray(hipArray_t *array, const hipChannelFormatDesc *channels, size_t width, size_t height, unsigned flags) {
    const char *kind = channels->f == hipChannelFormatKindFloat ? "f" : channels->f == hipChannelFormatKindSigned ? "i" : "u";
    double pixels = executor("allocate_array", "((iiii)snn)", channels->x, channels->y, channels->z, channels->w, kind, width, height);
    if (pixels < 0) return hipErrorInvalidValue;
    *array = malloc(sizeof **array);
    **array = (struct hipArray){pixels, width * (channels->x + channels->y + channels->z + channels->w) / 8, height, flags};
    return hipSuccess;
}

static int is_whole(hipArray_const_t array, size_t x, size_t y, size_t pitch, size_t width, size_t height) {
    return !x && !y && pitch == array->row_bytes && width == array->row_bytes && height == array->rows;
}

hipError_t hipMemcpy2DToArray(hipArray_t to, size_t x, size_t y, const void *from, size_t pitch, size_t width, size_t height,
                              hipMemcpyKind kind) {
    if (kind != hipMemcpyHostToDevice || !is_whole(to, x, y, pitch, width, height)) return hipErrorInvalidValue;
    return hipMemcpyHtoD((void *)to->pixels, (void *)from, width * height);
}

hipError_t hipMemcpy2DFromArray(void *to, size_t pitch, hipArray_const_t from, size_t x, size_t y, size_t width, size_t height,
                                hipMemcpyKind kind) {
    if (kind != hipMemcpyDeviceToHost || !is_whole(from, x, y, pitch, width, height)) return hipErrorInvalidValue;
    return hipMemcpyDtoH(to, (void *)from->pixels, width * height);
}

hipError_t hipCreateTextureObject(hipTextureObject_t *texture, const hipResourceDesc *resource, const hipTextureDesc *sampling,
                                  const struct hipResourceViewDesc *view) {
    static const char *modes[] = {[hipAddressModeWrap] = "wrap", [hipAddressModeClamp] = "clamp",
                                  [hipAddressModeMirror] = "mirror", [hipAddressModeBorder] = "border"};
    if (has_fault("no-images")) return hipErrorNotSupported;
    if (view || resource->resType != hipResourceTypeArray || sampling->addressMode[0] != sampling->addressMode[1] ||
        sampling->sRGB || sampling->maxAnisotropy || sampling->borderColor[0] || sampling->maxMipmapLevelClamp)
        return hipErrorInvalidValue;
    *texture = (void *)(size_t)executor("texture", "(Kiiis)", resource->res.array.array->pixels,
                                        sampling->readMode == hipReadModeNormalizedFloat, sampling->filterMode == hipFilterModeLinear,
                                        sampling->normalizedCoords, modes[sampling->addressMode[0]]);
    return hipSuccess;
}

hipError_t hipCreateSurfaceObject(hipSurfaceObject_t *surface, const hipResourceDesc *resource) {
    if (resource->resType != hipResourceTypeArray || !(resource->res.array.array->flags & hipArraySurfaceLoadStore))
        return hipErrorInvalidValue;
    *surface = (void *)(size_t)executor("surface", "(Ki)", resource->res.array.array->pixels, 4 * HIP_IMAGE_OBJECT_SIZE_DWORD);
    return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void **parameters, void **extra) {
    if (stream || parameters || !extra || extra[0] != HIP_LAUNCH_PARAM_BUFFER_POINTER ||
        extra[2] != HIP_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != HIP_LAUNCH_PARAM_END)
        return hipErrorInvalidValue;
    if (has_fault("abort")) {
        fputs("Memory access fault by GPU node-1\n", stderr);
        abort();
    }
    double taken = executor("launch", "(s(III)(III)Iy#)", function->name, gx, gy, gz, bx, by, bz, shared, extra[1],
                            *(Py_ssize_t *)extra[3]);
    if (taken < 0 || has_fault("illegal")) pending = hipErrorIllegalAddress;
    clock_ms += taken;
    return hipSuccess;
}

hipError_t hipDeviceSynchronize(void) { return pending; }

hipError_t hipEventCreate(hipEvent_t *event) {
    *event = calloc(1, sizeof **event);
    return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
    *event = (struct ihipEvent_t){clock_ms, 1, 0};
    return stream ? hipErrorInvalidHandle : hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    event->is_complete = 1;
    return pending;
}

hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t stop) {
    if (!start->is_recorded || !stop->is_recorded) return hipErrorInvalidHandle;
    if (!stop->is_complete) return hipErrorNotReady;
    *ms = stop->at - start->at;
    return hipSuccess;
}
