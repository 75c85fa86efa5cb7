// Wine 8 lacks bcryptprimitives.dll, whose ProcessPrng Rust's standard library calls.

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
  return RtlGenRandom(data, (ULONG)size);
}
