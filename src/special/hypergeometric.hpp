#pragma once

// The hypergeometric functions of one point, on the CPU.
namespace frit::special {

double kummer(double a, double b, double x);
double gauss(double a, double b, double c, double x);

}  // namespace frit::special
