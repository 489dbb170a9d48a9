#pragma once

#include <span>
#include <string>
#include <vector>

namespace frit::cuda {

// Raises if NVRTC is missing.
void require_nvrtc();
// Raises for a GPU that is too old for it.
void require_compilable(int architecture);

// The machine code of each source, from the disk cache or from NVRTC on this thread's CPU threads.
std::vector<std::string> compile_sources(std::span<const std::string> sources, int architecture);

}  // namespace frit::cuda
