#pragma once

#include <string>
#include <vector>

#include "protocol/messages.hpp"

namespace cotenant {

struct AllowedCards {
  std::vector<Card> cards;          // never empty; in the user's order
  bool hides_listed_cards = false;  // CUDA_VISIBLE_DEVICES lists several, and the job will see only one
};

// The usable cards that --gpu and the user's CUDA_VISIBLE_DEVICES leave. Throws UserError if there is none.
AllowedCards allowed_cards(const Inventory& inventory, const CardWish& wish);

}  // namespace cotenant
