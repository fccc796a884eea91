# The programs that `./dev test-deploy` runs Smelt with. It installs them in the user's cache folder.
channels:
  - conda-forge
dependencies:
  - buildah=1.43
  - docker-compose=5
  - grpcurl=1.9
  - kubernetes-helm=4
  - minio-server=2025.01
  - netavark=1.17 # buildah starts only with it, even to use no network
  - prometheus=2.34
