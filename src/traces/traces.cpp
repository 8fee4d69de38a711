#include "traces/traces.hpp"
