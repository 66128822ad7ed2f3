#pragma once

// The usual ways to bind a key to a field. Each takes a function from a Policy to that field.

#include "core/base/error.hpp"
#include "policy/option.hpp"
#include "sys/text.hpp"

#define FIELD(member) ([](auto& policy) -> auto& { return policy.member; })

namespace agentbox::bind {

using Validator = void (*)(const std::string&);

/// The position of `name` in `names`. Throws with the nearest one.
size_t index_of_choice(const std::string& name, const std::vector<std::string_view>& names);

template <typename Field>
Binding boolean(Field field) {
    return {ValueType::boolean,
            [=](Policy& policy, const Value& value, const Origin&) { field(policy) = std::get<bool>(value); },
            [=](const Policy& policy) { return Value(field(policy)); }};
}

template <typename Field>
Binding text(Field field, Validator validate = nullptr) {
    return {ValueType::text,
            [=](Policy& policy, const Value& value, const Origin&) {
                if (validate) validate(std::get<std::string>(value));
                field(policy) = std::get<std::string>(value);
            },
            [=](const Policy& policy) { return Value(field(policy)); }};
}

/// An enum whose values are in the order of `names`.
template <typename Field>
Binding choice(Field field, const std::vector<std::string_view>& names) {
    return {ValueType::text,
            [=](Policy& policy, const Value& value, const Origin&) {
                using Enum = std::remove_reference_t<decltype(field(policy))>;
                field(policy) = static_cast<Enum>(index_of_choice(std::get<std::string>(value), names));
            },
            [=](const Policy& policy) {
                return Value(std::string(names.at(static_cast<size_t>(field(policy)))));
            },
            names};
}

template <typename Field, typename Parse>
Binding limit(Field field, Parse parse) {
    return {ValueType::quantity,
            [=](Policy& policy, const Value& value, const Origin&) {
                const auto& written = std::get<std::string>(value);
                field(policy).reset();
                if (trim(written) != "none") field(policy) = parse(written);
            },
            [=](const Policy& policy) { return Value(field(policy) ? to_text(*field(policy)) : "none"); }};
}

/// A list of anything: `parse(item, origin)` makes an entry, and `format(entry)` writes it back.
template <typename Field, typename Parse, typename Format>
Binding list_of(Field field, Parse parse, Format format, ValueType type = ValueType::list) {
    return {type,
            [=](Policy& policy, const Value& value, const Origin& origin) {
                constexpr size_t most_entries = 4096;
                for (const std::string& item : std::get<List>(value)) {
                    if (field(policy).size() == most_entries)
                        fail("a list holds at most {} entries", most_entries);
                    field(policy).push_back(parse(item, origin));
                }
            },
            [=](const Policy& policy) {
                List items;
                for (const auto& entry : field(policy)) {
                    std::string item = format(entry);
                    if (!contains(items, item)) items.push_back(std::move(item));
                }
                return Value(items);
            }};
}

template <typename Field>
Binding list(Field field, Validator validate) {
    const auto parse = [=](const std::string& item, const Origin&) {
        validate(item);
        return item;
    };
    return list_of(field, parse, [](const std::string& item) { return item; });
}

}  // namespace agentbox::bind
