#include "daemon/card_choice.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace cotenant {
namespace {

using Cards = std::vector<const FoundCard*>;

// Like the driver, it takes any start of a UUID that only one card has.
const FoundCard* find_by_uuid(const Inventory& inventory, const std::string& start) {
  const auto matches = [&start](const FoundCard& found) { return found.card.uuid.starts_with(start); };
  if (!start.starts_with("GPU-") || std::ranges::count_if(inventory.cards, matches) != 1) return nullptr;
  return &*std::ranges::find_if(inventory.cards, matches);
}

Cards in_cuda_order(const Inventory& inventory, bool pci_order) {
  Cards cards;
  for (const FoundCard& found : inventory.cards) {
    if (found.cuda_ordinal >= 0) cards.push_back(&found);
  }
  if (!pci_order) std::ranges::sort(cards, {}, &FoundCard::cuda_ordinal);
  return cards;
}

// Like the driver, it reads the list up to the first entry that names no card.
Cards visible_cards(const Inventory& inventory, const CardWish& wish) {
  Cards visible;
  if (!wish.visible) {
    for (const FoundCard& found : inventory.cards) visible.push_back(&found);
    return visible;
  }
  const Cards numbered = in_cuda_order(inventory, wish.pci_order);
  for (const std::string& entry : split(*wish.visible, ", ")) {
    const auto number = parse_number<std::size_t>(entry);
    const FoundCard* found = number && *number < numbered.size() ? numbered[*number] : find_by_uuid(inventory, entry);
    if (found == nullptr) break;
    if (std::ranges::count(visible, found) == 0) visible.push_back(found);
  }
  if (visible.empty()) {
    throw UserError("CUDA_VISIBLE_DEVICES='" + *wish.visible +
                    "' hides every GPU; unset it, or name a card that nvidia-smi -L lists");
  }
  return visible;
}

const FoundCard* named_card(const Inventory& inventory, const std::string& name) {
  if (const FoundCard* found = find_by_uuid(inventory, name)) return found;
  std::vector<std::string> indexes;
  for (const FoundCard& found : inventory.cards) {
    if (parse_number<int>(name) == found.card.index) return &found;
    indexes.push_back(std::to_string(found.card.index));
  }
  throw UserError("--gpu '" + name + "' names no card; give an index (" + join(indexes, ", ") +
                  ") or a UUID from nvidia-smi -L");
}

}  // namespace

AllowedCards allowed_cards(const Inventory& inventory, const CardWish& wish) {
  Cards candidates = visible_cards(inventory, wish);
  if (wish.gpu) {
    const FoundCard* named = named_card(inventory, *wish.gpu);
    if (std::ranges::count(candidates, named) == 0) {
      throw UserError("CUDA_VISIBLE_DEVICES hides GPU " + std::to_string(named->card.index) +
                      ", which --gpu names; unset it, or choose a card that it lists");
    }
    candidates = {named};
  }
  AllowedCards allowed{.hides_listed_cards = wish.visible && candidates.size() > 1};
  for (const FoundCard* found : candidates) {
    if (found->problem.empty()) allowed.cards.push_back(found->card);
  }
  if (allowed.cards.empty()) throw UserError(candidates.front()->problem);
  return allowed;
}

}  // namespace cotenant
