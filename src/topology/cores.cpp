#include "topology/cores.hpp"
