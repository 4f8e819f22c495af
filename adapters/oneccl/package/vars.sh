# Sets up this shell to build and run oneCCL programs on tutti:
#   source vars.sh [--ccl-configuration=cpu|cpu_gpu_dpcpp] [--ccl-bundled-mpi=yes|no]

# Puts a folder at the front of a search path, once.
tutti_ccl_prepend() {
  eval "tutti_ccl_old=\${$1-}"
  case "$tutti_ccl_old:" in
    "$2":*) export "$1" ;;
    *) export "$1=$2${tutti_ccl_old:+:$tutti_ccl_old}" ;;
  esac
}

tutti_ccl_set_up() {
  tutti_ccl_root=$(CDPATH='' cd -- "$(dirname -- "$1")/.." >/dev/null 2>&1 && pwd)
  shift
  if [ ! -e "$tutti_ccl_root/lib/libccl_benchmarks.so" ]; then
    echo "tutti: this shell does not tell vars.sh where it is: use bash or zsh, or set CCL_ROOT first" >&2
    return 2
  fi
  tutti_ccl_configuration=cpu
  # A script that gives no arguments passes on its own, so others are left alone.
  for tutti_ccl_word in "$@"; do
    case $tutti_ccl_word in
      --ccl-configuration=cpu | --ccl-configuration=cpu_gpu_dpcpp) tutti_ccl_configuration=${tutti_ccl_word#*=} ;;
      --ccl-bundled-mpi=yes | --ccl-bundled-mpi=no) ;;
      --ccl-*)
        printf 'tutti: vars.sh takes %s and %s, not "%s"\n' '--ccl-configuration=cpu|cpu_gpu_dpcpp' \
          '--ccl-bundled-mpi=yes|no' "$tutti_ccl_word" >&2
        return 2
        ;;
    esac
  done
  export CCL_ROOT="$tutti_ccl_root" CCL_CONFIGURATION="$tutti_ccl_configuration" CCL_CONFIGURATION_PATH=""
  tutti_ccl_prepend PATH "$CCL_ROOT/bin"
  tutti_ccl_prepend CPATH "$CCL_ROOT/include"
  tutti_ccl_prepend LIBRARY_PATH "$CCL_ROOT/lib"
  tutti_ccl_prepend LD_LIBRARY_PATH "$CCL_ROOT/lib"
  tutti_ccl_prepend CMAKE_PREFIX_PATH "$CCL_ROOT"
  tutti_ccl_prepend PKG_CONFIG_PATH "$CCL_ROOT/lib/pkgconfig"
  tutti_ccl_prepend PYTHONPATH "$CCL_ROOT/lib/python"
}

tutti_ccl_finish() {
  unset -f tutti_ccl_prepend tutti_ccl_set_up tutti_ccl_finish
  unset tutti_ccl_old tutti_ccl_root tutti_ccl_configuration tutti_ccl_word tutti_ccl_file
  return "$1"
}

if [ -n "${ZSH_VERSION-}" ]; then
  tutti_ccl_file=$0
else
  tutti_ccl_file=${BASH_SOURCE:-${CCL_ROOT-}/env/vars.sh}
fi
tutti_ccl_set_up "$tutti_ccl_file" "$@"
tutti_ccl_finish $?
