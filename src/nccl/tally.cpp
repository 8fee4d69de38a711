#include "nccl/tally.hpp"
