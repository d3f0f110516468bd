// A CUDA driver that answers questions about one card, and runs nothing. The variables DRIVER and
// SM say what it is, as in 12080 and 90, and START is the status with which it starts.
#include <cstdlib>
#include <cstring>

static int setting(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }

extern "C" {
int cuInit(unsigned) { return setting("START"); }
int cuGetErrorName(int, const char** name) { return *name = "CUDA_ERROR_UNKNOWN", 0; }
int cuGetErrorString(int, const char** text) { return *text = "unknown error", 0; }
int cuDriverGetVersion(int* version) { return *version = setting("DRIVER"), 0; }
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceGet(int* card, int index) { return *card = index, 0; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = 1 << 30, 0; }
int cuDeviceGetUuid_v2(char* uuid, int) { return memset(uuid, 1, 16), 0; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
    const int major = 75, minor = 76;
    *value = attribute == major ? setting("SM") / 10 : attribute == minor ? setting("SM") % 10 : 1;
    return 0;
}
}
