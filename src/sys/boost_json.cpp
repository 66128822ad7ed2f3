// Debian ships no static Boost.JSON, so its body is compiled here, once.
#include <boost/json/src.hpp>
