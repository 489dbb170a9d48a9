#pragma once

#include <span>
#include <vector>

#include "graph/node.hpp"
#include "plan/operation.hpp"

namespace frit::plan {

// Puts a new node on this thread's pending list, and flushes the list if it is full.
void enqueue(const graph::NodeRef& node);

// Flushes the list if it is full, or if operations are to run one by one.
void flush_if_due();

// References that the caller gives up once a plan has run, so that it may overwrite what they refer to.
struct Released {
  std::span<graph::Node* const> nodes;      // One for each reference.
  std::vector<Device>* finished = nullptr;  // Gets the devices whose plans have run.
};

// Flushes this thread's list, and makes the bases of `targets` ready. If the list as a whole does not fit in memory,
// only the targets are computed; the rest stays pending until it is read.
void evaluate(std::span<graph::Node* const> targets, const Released& released = {});

// Makes `target` ready, and leaves pending what it does not depend on. False, and nothing is computed, if that would
// repeat work or store much more than a whole flush.
bool evaluate_ancestors(graph::Node& target);

// While one exists, recording does not flush the thread's list.
class FlushGuard {
 public:
  FlushGuard();
  FlushGuard(const FlushGuard&) = delete;
  FlushGuard& operator=(const FlushGuard&) = delete;
  ~FlushGuard();
};

}  // namespace frit::plan
