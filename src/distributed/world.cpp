// The start and the end of MPI.
#include "distributed/world.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/os.hpp"
#include "core/text.hpp"
#include "distributed/communicator.hpp"
#include "distributed/transport.hpp"
#include "frit/distributions.hpp"
#include "frit/settings.hpp"
#include "ops/recording/draws.hpp"

namespace frit::distributed {
namespace {

struct Job {
  std::shared_ptr<Communicator> world = std::make_shared<Communicator>();
  int local_rank = 0;
  bool owns_mpi = false;
  std::string mismatch;  // With the launcher.
  std::int64_t process = os::process_id();
};

const Job& job();

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

bool is_launched() { return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"}, is_set); }

// What is wrong if a launcher has started another number of tasks than MPI knows of. Each would train alone, and all
// would write the same files.
std::string launcher_mismatch(int size) {
  struct Launcher {
    const char* variable;
    const char* remedy;
  };
  // The innermost comes first: mpirun may run inside a Slurm step, and torchrun under either.
  constexpr std::array launchers{Launcher{"WORLD_SIZE", "start the program with mpirun, not torchrun"},
                                 Launcher{"OMPI_COMM_WORLD_SIZE", "use the mpirun of the MPI that frit is built with"},
                                 Launcher{"PMI_SIZE", "use Open MPI's mpirun, or give srun --mpi=pmix"},
                                 Launcher{"SLURM_STEP_NUM_TASKS", "give srun --mpi=pmix"}};
  for (const auto& [variable, remedy] : launchers) {
    const bool is_torchrun = variable == launchers[0].variable;
    if (!is_set(variable) || (is_torchrun && !is_set("RANK"))) continue;
    const long tasks = std::strtol(std::getenv(variable), nullptr, 10);
    if (tasks == size) return {};
    if (is_torchrun && tasks <= 1) continue;
    return text("world: the launcher has started ", tasks, " tasks (", variable, "), but MPI knows of ", size, "; ",
                remedy);
  }
  return {};
}

// Ranks without a chosen seed go on with the first one's sequence, so that they make the same weights.
void share_random_state(MPI_Comm all) {
  constexpr std::string_view doing = "sharing the seed";
  const random::Generator generator;
  const random::Generator::State own = generator.state();
  const bool is_unchosen = own.seed == ops::unchosen_seed();
  std::array first{own.seed, own.draws};
  int has_drawn = is_unchosen && own.draws > 0 ? 1 : 0;
  check(MPI_Bcast(first.data(), 2, MPI_UINT64_T, 0, all), doing);
  check(MPI_Allreduce(MPI_IN_PLACE, &has_drawn, 1, MPI_INT, MPI_MAX, all), doing);
  if (is_unchosen) generator.set_state({first[0], first[1]});
  ranks_drew_apart() = has_drawn != 0;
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
  if (is_initialized == 0 && !is_launched()) {
    started.mismatch = launcher_mismatch(1);
    return started;
  }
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
  started.mismatch = launcher_mismatch(started.world->size());
  share_random_state(all);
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

std::atomic<bool>& ranks_drew_apart() {
  static std::atomic<bool> drew{false};
  return drew;
}

Group world() {
  if (!job().mismatch.empty()) throw ValueError(job().mismatch);
  return job().world->group();
}

int local_rank() {
  world();
  return job().local_rank;
}

Device local_device() {
  const Device best = best_device();
  if (local_rank() == 0) return best;
  const std::vector<Device> alike = detail::devices_like(best);
  return alike[local_rank() % alike.size()];
}

}  // namespace frit::distributed
