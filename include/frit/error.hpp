#pragma once

#include <stdexcept>

#include "frit/export.hpp"

namespace frit {

/// The base of every exception that frit throws.
struct FRIT_API Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An argument has a value that the operation does not accept.
struct FRIT_API ValueError : Error {
  using Error::Error;
};

/// Shapes or axes do not fit the operation.
struct FRIT_API ShapeError : Error {
  using Error::Error;
};

/// An axis is out of range.
struct FRIT_API AxisError : ShapeError {
  using ShapeError::ShapeError;
};

/// A dtype does not fit the operation or the device.
struct FRIT_API DTypeError : Error {
  using Error::Error;
};

/// An index or a class label is out of range.
struct FRIT_API IndexError : Error {
  using Error::Error;
};

/// A matrix is singular, indefinite or not finite, or an iteration did not converge.
struct FRIT_API LinAlgError : ValueError {
  using ValueError::ValueError;
};

/// A gradient cannot be computed, or a write would corrupt one.
struct FRIT_API AutogradError : Error {
  using Error::Error;
};

/// A file cannot be read or written, or is not what it claims to be.
struct FRIT_API FileError : Error {
  using Error::Error;
};

/// A device is missing or refused the work, or one call mixes devices.
struct FRIT_API DeviceError : Error {
  using Error::Error;
};

/// The device has too little memory. No tensor was changed, and work can go on.
struct FRIT_API OutOfMemory : DeviceError {
  using DeviceError::DeviceError;
};

/// The device stopped working, and its tensors are gone.
struct FRIT_API DeviceLost : DeviceError {
  using DeviceError::DeviceError;
};

}  // namespace frit
