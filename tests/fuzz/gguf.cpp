// A file that is small enough to fuzz has either a tokenizer or a model.
#include <frit/llm.hpp>

void read_gguf(const std::filesystem::path& path) {
  try {
    const frit::llm::Tokenizer tokenizer(path);
    static_cast<void>(tokenizer.decode(tokenizer.encode("ab a<s>b")));
  } catch (const frit::FileError&) {
    static_cast<void>(frit::llm::load(path.string()));
  }
}
