#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> nesting_options() {
    const auto assign = [](Policy& policy, const Value& value, const Origin&) {
        constexpr uint64_t most = 128;  // each costs the supervisor up to eight descriptors
        const auto count = parse_unsigned(trim(std::get<std::string>(value)));
        if (!count || *count > most)
            fail("'{}' is not a whole number from 0 to {}", std::get<std::string>(value), most);
        policy.nesting.sandboxes = *count;
    };
    return {
        {"nesting.sandboxes",
         {{"--nested", "N"}},
         "limit the sandboxes that the command has at once, inside this one",
         {ValueType::quantity, assign,
          [](const Policy& policy) { return Value(to_text(policy.nesting.sandboxes)); }}},
    };
}

}  // namespace agentbox
