#pragma once

#include <atomic>
#include <csignal>
#include <cstdio>
#include <frit/trainer.hpp>

// What a shell reports for a program that Ctrl-C has ended.
inline constexpr int interrupted_status = 130;

// While it lives, Ctrl-C or SIGTERM stops the trainer after its present step. A second one ends the program at once.
class StopOnInterrupt {
 public:
  explicit StopOnInterrupt(frit::Trainer& trainer) {
    running = &trainer;
    handle(stop);
  }
  StopOnInterrupt(const StopOnInterrupt&) = delete;
  StopOnInterrupt& operator=(const StopOnInterrupt&) = delete;
  ~StopOnInterrupt() { handle(SIG_DFL); }

 private:
  static void handle(void (*handler)(int)) {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
  }
  static void stop(int number) {
    std::signal(number, SIG_DFL);
    running.load()->stop();
  }

  static inline std::atomic<frit::Trainer*> running;
};

// Tells how to go on after an interruption. A run without a checkpoint gets one, under a name that is still free.
inline void keep_interrupted_run(const frit::Trainer& trainer, const std::string& program, std::string checkpoint) {
  if (checkpoint.empty()) {
    checkpoint = program + ".checkpoint.safetensors";
    for (int number = 2; std::filesystem::exists(checkpoint); ++number)
      checkpoint = program + "." + std::to_string(number) + ".checkpoint.safetensors";
    trainer.save_checkpoint(checkpoint);
  }
  std::printf("stopped and saved; to go on, repeat the command with --checkpoint %s\n", checkpoint.c_str());
}
