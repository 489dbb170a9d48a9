#include "frit/profile.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "frit/runtime.hpp"
#include "io/file.hpp"
#include "plan/timeline.hpp"

namespace frit {
namespace {

using plan::Timeline;

std::string row(double seconds, double total, std::int64_t calls, std::string_view what) {
  std::array<char, 96> numbers{};
  std::snprintf(numbers.data(), numbers.size(), "%10.3f %5.1f%% %6lld %10.1f  ", 1e3 * seconds,
                total > 0 ? 100 * seconds / total : 0, static_cast<long long>(calls),
                1e6 * seconds / static_cast<double>(std::max<std::int64_t>(calls, 1)));
  return text(numbers.data(), what, "\n");
}

}  // namespace

Profile::Profile() : timeline_(std::make_unique<Timeline>()) {}
Profile::Profile(Profile&& other) noexcept : timeline_(std::exchange(other.timeline_, std::make_unique<Timeline>())) {}

Profile::~Profile() {
  if (Timeline::current() == timeline_.get()) Timeline::current() = nullptr;
}

void Profile::start() {
  if (Timeline::current() != nullptr) fail<ValueError>("profile: this thread is being profiled already");
  eval();
  Timeline::current() = timeline_.get();
}

void Profile::stop() {
  if (Timeline::current() != timeline_.get()) fail<ValueError>("profile: it has not been started on this thread");
  try {
    eval();
  } catch (...) {
    Timeline::current() = nullptr;
    throw;
  }
  Timeline::current() = nullptr;
}

std::vector<KernelTime> Profile::kernels() const {
  std::map<std::string, std::size_t> positions;
  std::vector<KernelTime> found;
  for (const Timeline::Span& span : timeline_->spans) {
    if (!span.is_kernel) continue;
    const auto [position, is_new] = positions.try_emplace(text(span.device, span.name), found.size());
    if (is_new) found.push_back({span.name, span.device});
    ++found[position->second].calls;
    found[position->second].seconds += span.seconds;
  }
  std::ranges::stable_sort(found, std::ranges::greater(), &KernelTime::seconds);
  return found;
}

std::string Profile::table(std::size_t rows) const {
  const std::vector<KernelTime> all = kernels();
  KernelTime total;
  for (const KernelTime& kernel : all) {
    total.calls += kernel.calls;
    total.seconds += kernel.seconds;
  }
  std::string out = "        ms  share  calls    us/call  kernel\n";
  for (std::size_t i = 0; i < std::min(rows, all.size()); ++i)
    out += row(all[i].seconds, total.seconds, all[i].calls, text(all[i].device, " ", all[i].name));
  return out + row(total.seconds, total.seconds, total.calls, text("in all, of ", all.size(), " kinds"));
}

// Chrome's trace event format, with a track for the host and one for each device. The names are frit's own, and need no
// escapes.
void Profile::save_trace(const std::filesystem::path& path) const {
  std::vector<std::string> tracks;
  std::string events;
  for (const Timeline::Span& span : timeline_->spans) {
    const std::string track = span.is_kernel ? to_string(span.device) : "host";
    const auto number = std::ranges::find(tracks, track) - tracks.begin() + 1;
    const std::string place = text(R"("pid": 1, "tid": )", number);
    if (number > std::ssize(tracks)) {
      tracks.push_back(track);
      append_item(events,
                  text(R"({"ph": "M", "name": "thread_name", )", place, R"(, "args": {"name": ")", track, "\"}}"),
                  ",\n");
    }
    append_item(events,
                text(R"({"ph": "X", "name": ")", span.name, "\", ", place, R"(, "ts": )", 1e6 * span.start,
                     R"(, "dur": )", 1e6 * span.seconds, "}"),
                ",\n");
  }
  const std::string trace = text("{\"traceEvents\": [\n", events, "\n]}\n");
  io::ReplacedFile file("save_trace", path);
  file.write(trace.data(), std::ssize(trace));
  file.commit();
}

Profile profile(const std::function<void()>& work) {
  Profile result;
  result.start();
  work();
  result.stop();
  return result;
}

}  // namespace frit
