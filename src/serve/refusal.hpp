#pragma once

#include <string>
#include <utility>

#include "frit/error.hpp"

namespace frit::serve {

// Why a request gets no result, in the terms of OpenAI's errors.
struct Refusal : Error {
  Refusal(int status, const std::string& message, std::string param = {}, std::string code = {})
      : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

  int status;
  std::string param;
  std::string code;
};

}  // namespace frit::serve
