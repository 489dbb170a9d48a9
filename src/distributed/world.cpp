// The start and the end of MPI.
#include <algorithm>
#include <cstdlib>

#include "core/os.hpp"
#include "core/text.hpp"
#include "distributed/communicator.hpp"
#include "distributed/transport.hpp"
#include "frit/settings.hpp"

namespace frit::distributed {
namespace {

struct Job {
  std::shared_ptr<Communicator> world = std::make_shared<Communicator>();
  int local_rank = 0;
  bool owns_mpi = false;
  std::int64_t process = os::process_id();
};

const Job& job();

bool is_launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}) {
    if (std::getenv(name) != nullptr) return true;
  }
  // Each task would train alone, and all would write the same files.
  if (const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS"); tasks != nullptr && std::string_view(tasks) != "1")
    fail<ValueError>("world: Slurm has started several tasks without MPI; give srun --mpi=pmix");
  return false;
}

// Leaving is a collective, so a rank that leaves early is found out by those that do something else.
void leave(int status) {
  using namespace std::chrono_literals;
  int is_finalized = 0;
  if (job().process != os::process_id() || (MPI_Finalized(&is_finalized), is_finalized != 0)) return;
  const auto farewell = begin_on_host({.description = "the end of its program"}, job().world);
  // A failed rank waits only for others that fail likewise, so that their messages are not lost.
  const Clock::time_point patience = Clock::now() + 3s;
  wait_until([&] {
    if (status != 0 && Clock::now() > patience) give_up(text("its program has failed with status ", status), status);
    return farewell->state == Transfer::State::Done;
  });
  end_progress();
  const Deadline deadline("the end of MPI");
  if (job().owns_mpi) MPI_Finalize();
}

// Threads that spin for a core which another rank has are far slower than fewer threads.
void share_cores(int local_size) {
  if (local_size == 1 || std::getenv("OMP_NUM_THREADS") != nullptr) return;
  const int fair = std::max(static_cast<int>(std::thread::hardware_concurrency()) / local_size, 1);
  if (fair < num_threads()) set_num_threads(fair);
}

Job start() {
  Job started;
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  if (is_initialized == 0 && !is_launched()) return started;
  constexpr std::string_view doing = "starting";
  const Deadline deadline("all ranks to start");
  const auto lock = lock_mpi();
  int threading = 0;
  started.owns_mpi = is_initialized == 0;
  check(started.owns_mpi ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading)
                         : MPI_Query_thread(&threading),
        doing);
  if (threading < (started.owns_mpi ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE))
    give_up("MPI takes no calls from several threads; a program that starts it must ask for MPI_THREAD_MULTIPLE");
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Comm machine = MPI_COMM_NULL;
  int local_size = 1;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &all), doing);
  started.world = std::make_shared<Communicator>(all);
  set_own_rank(started.world->rank());
  check(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), doing);
  check(MPI_Comm_rank(machine, &started.local_rank), doing);
  check(MPI_Comm_size(machine, &local_size), doing);
  check(MPI_Comm_free(&machine), doing);
  share_cores(local_size);
#ifdef __GLIBC__
  on_exit([](int status, void*) { leave(status); }, nullptr);
#else
  std::atexit([] { leave(0); });
#endif
  return started;
}

const Job& job() {
  static const Job* const only = new Job(start());  // It is used at exit.
  return *only;
}

}  // namespace

Group world() { return job().world->group(); }

int local_rank() { return job().local_rank; }

Device local_device() {
  const Device best = best_device();
  if (local_rank() == 0) return best;
  std::vector<DeviceInfo> alike = devices();
  const std::string model = std::ranges::find(alike, best, &DeviceInfo::device)->description;
  // WebGPU also lists a machine's built-in graphics, which would hold the others back.
  std::erase_if(alike, [&](const DeviceInfo& info) {
    return !info.available || info.device.kind() != best.kind() ||
           (best.kind() == DeviceKind::WebGpu && info.description != model);
  });
  return alike[local_rank() % alike.size()].device;
}

}  // namespace frit::distributed
