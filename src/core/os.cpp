#include "core/os.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "core/os_files.hpp"
#include "core/shape.hpp"
#include "frit/error.hpp"

#ifdef _WIN32
#include <io.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

namespace frit::os {
namespace {

constexpr std::int64_t vector_alignment = 64;
std::atomic<bool> forked{false};

}  // namespace

std::FILE* open(const char* path, const char* mode) { return std::fopen(path, mode); }

#ifdef _WIN32

std::FILE* open(const wchar_t* path, const char* mode) {
  const std::string_view narrow = mode;
  return _wfopen(path, std::wstring(narrow.begin(), narrow.end()).c_str());
}

void* allocate(std::int64_t bytes) { return _aligned_malloc(bytes, vector_alignment); }
void release(void* memory, std::int64_t) { _aligned_free(memory); }
bool sync(std::FILE* file) { return std::fflush(file) == 0 && _commit(_fileno(file)) == 0; }
bool seek(std::FILE* file, std::int64_t position) { return _fseeki64(file, position, SEEK_SET) == 0; }

std::int64_t read_at(std::FILE* file, std::int64_t position, void* target, std::int64_t bytes) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(position);
  place.OffsetHigh = static_cast<DWORD>(position >> 32);
  DWORD count = 0;
  ReadFile(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file))), target,
           static_cast<DWORD>(bytes < INT32_MAX ? bytes : INT32_MAX), &count, &place);
  return count;
}

std::int64_t process_id() { return GetCurrentProcessId(); }
void watch_for_fork() {}

std::string user_cache_folder() {
  const char* folder = std::getenv("LOCALAPPDATA");
  return folder != nullptr ? folder : "";
}

void* open_library(const std::string& name, std::string& error) {
  void* library = LoadLibraryA(name.c_str());
  if (library == nullptr) error = name + ": error " + std::to_string(GetLastError());
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::int64_t total_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
  GlobalMemoryStatusEx(&status);
  return static_cast<std::int64_t>(status.ullTotalPageFile);
}

#else

namespace {
constexpr std::int64_t huge_page = 2 << 20;
}

void* allocate(std::int64_t bytes) {
  if (bytes < huge_page) return std::aligned_alloc(vector_alignment, round_up(bytes, vector_alignment));
  // Mapped directly, so that releasing it really gives it back.
  void* memory = mmap(nullptr, round_up(bytes, huge_page), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(memory, round_up(bytes, huge_page), MADV_HUGEPAGE);
#endif
  return memory;
}

void release(void* memory, std::int64_t bytes) {
  if (bytes < huge_page) {
    std::free(memory);
  } else {
    munmap(memory, round_up(bytes, huge_page));
  }
}

bool sync(std::FILE* file) { return std::fflush(file) == 0 && fsync(fileno(file)) == 0; }
bool seek(std::FILE* file, std::int64_t position) { return fseeko(file, position, SEEK_SET) == 0; }

std::int64_t read_at(std::FILE* file, std::int64_t position, void* target, std::int64_t bytes) {
  return pread(fileno(file), target, bytes, position);
}

std::int64_t process_id() { return getpid(); }

std::string user_cache_folder() {
  if (const char* folder = std::getenv("XDG_CACHE_HOME"); folder != nullptr && *folder != '\0') return folder;
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? std::string(home) + "/.cache" : "";
}

void* open_library(const std::string& name, std::string& error) {
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) error = dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void watch_for_fork() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

std::int64_t total_memory() {
#ifdef __linux__
  struct sysinfo info{};
  if (sysinfo(&info) == 0) return static_cast<std::int64_t>((info.totalram + info.totalswap) * info.mem_unit);
#endif
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

#endif

std::string processor_name() {
  std::string name;
  const FileHandle file(std::fopen("/proc/cpuinfo", "r"), std::fclose);
  if (!file) return name;
  std::array<char, 256> buffer{};
  while (name.empty() && std::fgets(buffer.data(), buffer.size(), file.get()) != nullptr) {
    const std::string_view line = buffer.data();
    const std::size_t start = line.find(": ") + 2;
    if (line.starts_with("model name")) name = line.substr(start, line.find('\n') - start);
  }
  return name;
}

void check_not_forked() {
  if (forked.load(std::memory_order_relaxed)) {
    throw DeviceError(
        "frit was in use when this process was forked, and cannot work in the child; start workers with 'spawn' or "
        "'forkserver'");
  }
}

}  // namespace frit::os
