# What `./dev test-arm` adds: a cross compiler for the runtime, and an emulator to run it.
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=15
  - qemu-execve-aarch64=10
