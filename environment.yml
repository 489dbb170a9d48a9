# What frit needs to build and run. `./dev` installs it in the user's cache folder.
name: frit
channels:
  - conda-forge
dependencies:
  - gxx_linux-64 >=14,<15
  - sysroot_linux-64 >=2.28,<2.29
  - cmake >=3.25
  - ninja >=1.11
  - ccache >=4.8
  - libhwy >=1.3,<2
  - onednn >=3.11,<4 omp*
  - openblas >=0.3.30 pthreads*  # Its OpenMP build would swap the runtime of the whole program.
  - eigen >=5,<6
  - openmpi >=5,<6
  - wgpu-native >=27,<28
  - webgpu-headers
  - libvulkan-loader >=1.3
  - libvulkan-headers >=1.4.321
  - vulkan-memory-allocator >=3.1,<4
  - glslang >=15.4
  - mesa-lavapipe >=25
  - nlohmann_json >=3.11,<4
  - cli11 >=2.4,<3
  - zlib >=1.3,<2
  - miniz >=3,<4
  - libjpeg-turbo >=3,<4
  - libpng >=1.6,<2
  - libcurl >=8,<9
  - openssl >=3,<4
  - libprotobuf >=6
  - pcre2 >=10.42,<11
  - libutf8proc >=2.9,<3
  - cpp-httplib >=0.40
  - dlpack >=1.1,<2
  - libboost-headers >=1.85
  - gtest >=1.14
  - python >=3.12,<3.13
  - nanobind >=2.12,<3
