#pragma once

#include <functional>
#include <vector>

namespace cotenant {

// The items that pass the test, in their order.
template <class Item, class Test>
std::vector<Item> those(std::vector<Item> items, const Test& test) {
  std::erase_if(items, [&test](const Item& item) { return !std::invoke(test, item); });
  return items;
}

}  // namespace cotenant
