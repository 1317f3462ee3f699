// dxc FILE...: compiles each file's entry point with dxcompiler.dll, given the arguments that wgpu gives it.
// MinGW has no header for DXC, so the few methods that are needed are declared here, in their tables' order.
#include <stdio.h>
#include <windows.h>

typedef struct { const void *text; SIZE_T bytes; UINT encoding; } Buffer;
typedef struct { struct { void *unknown[3]; const char *(*pointer)(void *); SIZE_T (*bytes)(void *); } *table; } Blob;
typedef struct {
    struct { void *unknown[3]; HRESULT (*status)(void *, HRESULT *); void *result; HRESULT (*errors)(void *, Blob **); } *table;
} Result;
typedef struct {
    struct { void *unknown[3]; HRESULT (*compile)(void *, Buffer *, LPCWSTR *, UINT, void *, const GUID *, Result **); } *table;
} Compiler;

static const GUID CLSID_DxcCompiler = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const GUID IID_IDxcCompiler3 = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const GUID IID_IDxcResult = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

static char text[1 << 24];

static BOOL compiles(Compiler *compiler, const char *path) {
    LPCWSTR arguments[] = {L"-E", L"main", L"-T", L"cs_6_0", L"-HV", L"2018", L"-no-warnings", L"-Ges"};
    FILE *file = fopen(path, "rb");
    if (!file) return FALSE;
    Buffer source = {text, fread(text, 1, sizeof text, file), CP_UTF8};
    fclose(file);
    Result *result;
    HRESULT status;
    Blob *errors;
    if (FAILED(compiler->table->compile(compiler, &source, arguments, ARRAYSIZE(arguments), NULL, &IID_IDxcResult, &result))) {
        return FALSE;
    }
    result->table->status(result, &status);
    if (FAILED(status) && SUCCEEDED(result->table->errors(result, &errors))) {
        fwrite(errors->table->pointer(errors), 1, errors->table->bytes(errors), stdout);
    }
    return SUCCEEDED(status);
}

int main(int count, char **paths) {
    HRESULT (*create)(const GUID *, const GUID *, Compiler **) =
        (void *)GetProcAddress(LoadLibraryA("dxcompiler.dll"), "DxcCreateInstance");
    Compiler *compiler;
    if (!create || FAILED(create(&CLSID_DxcCompiler, &IID_IDxcCompiler3, &compiler))) {
        puts("dxcompiler.dll cannot be loaded");
        return 1;
    }
    int failures = 0;
    for (int at = 1; at < count; at++) {
        DWORD start = GetTickCount();
        BOOL is_compiled = compiles(compiler, paths[at]);
        printf("%s %5lu ms %s\n", is_compiled ? "ok    " : "FAILED", GetTickCount() - start, paths[at]);
        failures += !is_compiled;
    }
    return failures > 0 || count < 2;
}
