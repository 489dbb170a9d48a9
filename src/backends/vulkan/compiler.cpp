#include "backends/vulkan/compiler.hpp"

#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>

#include "core/disk_cache.hpp"
#include "core/settings.hpp"
#include "core/text.hpp"

namespace frit::vulkan {

std::string compile_glsl(const std::string& source) {
  const glslang::Version version = glslang::GetVersion();
  const std::string key = text("glslang ", version.major, ".", version.minor, ".", version.patch, "\n", source);
  if (std::optional<std::string> cached = disk_cache::find(key)) return std::move(*cached);

  [[maybe_unused]] static const bool is_started = glslang::InitializeProcess();
  glslang::TShader shader(EShLangCompute);
  const char* const characters = source.c_str();
  shader.setStrings(&characters, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_5);
  constexpr auto rules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules | EShMsgSuppressWarnings);
  if (!shader.parse(GetDefaultResources(), 460, false, rules))
    fail<DeviceError>("failed to compile a kernel: ", shader.getInfoLog());
  glslang::TProgram program;
  program.addShader(&shader);
  if (!program.link(rules)) fail<DeviceError>("failed to compile a kernel: ", program.getInfoLog());
  std::vector<unsigned> words;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), words);
  std::string code(reinterpret_cast<const char*>(words.data()), 4 * words.size());
  ++counters().kernels_compiled;
  disk_cache::insert(key, code);
  return code;
}

}  // namespace frit::vulkan
