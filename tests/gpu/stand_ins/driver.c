/* Stands in for libcuda.so.1 under the known copies, against NVIDIA's cuda.h. A launch takes a
 * millisecond, at 88% of the memory's peak, as nvml.c reports. $LOSE_LAUNCHES drops every other. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*launch)(const char *, int, int, int, int);
static char *ptx, *name;
static int queued;

CUresult cuInit(unsigned flags) {
    char path[4096], *injected = getenv("CUDA_INJECTION64_PATH");
    snprintf(path, sizeof path, "%s/pids", getenv("STAND_IN_GPU"));
    FILE *pids = fopen(path, "w");
    fprintf(pids, "%d", getpid());
    fclose(pids);
    launch = dlsym(dlopen(getenv("STAND_IN_CUPTI"), RTLD_NOW), "launch");
    if (injected) ((int (*)(void))dlsym(dlopen(injected, RTLD_NOW), "InitializeInjection"))();
    return getenv("NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = index, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule *module, const void *text) { return ptx = strdup(text), CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *wanted) {
    return strstr(ptx, name = strdup(wanted)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) { return *address = bytes, CUDA_SUCCESS; }
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **parameters, void **extra) {
    if (*(CUdeviceptr *)parameters[1] != 16ull * gx * bx || extra) return CUDA_ERROR_INVALID_VALUE;
    if (queued++ % 2 || !getenv("LOSE_LAUNCHES")) launch(name, gx, 1000000, 0, 1);
    return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize(void) { return usleep(1000 * queued), queued = 0, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *value = 1191000;
    if (attribute == CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) *value = 4096;
    return CUDA_SUCCESS;
}
