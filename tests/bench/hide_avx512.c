// Makes CPUID deny AVX-512 in this thread and in those that it starts. OpenVINO needs this to be
// held to AVX2: its MLAS products ignore ONEDNN_MAX_CPU_ISA.

#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static const unsigned char kCpuid[] = {0x0f, 0xa2};
static const unsigned kExtendedFeatures = 7;

// A denied CPUID raises SIGSEGV.
static bool AllowCpuid(bool allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, (unsigned long)allowed) == 0;
}

static void AnswerCpuid(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const void* instruction = (const void*)registers[REG_RIP];  // NOLINT(performance-no-int-to-ptr)
  if (info->si_code != SI_KERNEL || memcmp(instruction, kCpuid, sizeof kCpuid) != 0) {
    signal(number, SIG_DFL);
    return;
  }
  const unsigned leaf = (unsigned)registers[REG_RAX];
  const unsigned subleaf = (unsigned)registers[REG_RCX];
  unsigned a = 0, b = 0, c = 0, d = 0;
  AllowCpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  AllowCpuid(false);
  if (leaf == kExtendedFeatures && subleaf == 0) {
    b &= ~(unsigned)(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += (greg_t)sizeof kCpuid;
}

// 0 if the processor or the kernel cannot trap CPUID.
__attribute__((visibility("default"))) int HideAvx512(void) {
  const struct sigaction action = {.sa_sigaction = AnswerCpuid, .sa_flags = SA_SIGINFO};
  return sigaction(SIGSEGV, &action, NULL) == 0 && AllowCpuid(false);
}
