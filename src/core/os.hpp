#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

// Every call into the operating system is made in os.cpp.
namespace frit::os {

// Memory aligned for any vector instruction, on huge pages if it is large. Null if there is none.
void* allocate(std::int64_t bytes);
void release(void* memory, std::int64_t bytes);

// The machine's memory, with its swap space.
std::int64_t total_memory();

// The processor's name, or an empty string.
std::string processor_name();

// std::fopen for the characters of a std::filesystem::path.
std::FILE* open(const char* path, const char* mode);
std::FILE* open(const wchar_t* path, const char* mode);

// Waits until the file's contents are on the disk. False on failure, with `errno` set.
bool sync(std::FILE* file);
// False on failure, with `errno` set.
bool seek(std::FILE* file, std::int64_t position);
// Reads up to so many bytes, and returns their number, or less than 1 at the end or on failure. Threads may share
// `file`.
std::int64_t read_at(std::FILE* file, std::int64_t position, void* target, std::int64_t bytes);

std::int64_t process_id();

// Where the user's programs keep their caches, or an empty string.
std::string user_cache_folder();

// Opens a shared library for good. Null on failure, with the reason in `error`.
void* open_library(const std::string& name, std::string& error);
// Null if the library has no such symbol.
void* find_symbol(void* library, const char* name);

// From now on, `check_not_forked` raises in a forked child: thread pools and GPU drivers do not survive a fork.
void watch_for_fork();
void check_not_forked();

}  // namespace frit::os
