#include "daemon/holder/turn_relay.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <list>
#include <support/eventually.hpp>

namespace cotenant {
namespace {

using support::eventually;

constexpr uid_t kOwner = 1000;
constexpr uid_t kStranger = 2000;
constexpr uid_t kOwnerInside = 0;

TurnTable& table_in(int file) {
  return *static_cast<TurnTable*>(mmap(nullptr, sizeof(TurnTable), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

edf::Demand request_of(uid_t user) {
  return {.role = Role::service, .user = user, .present_until = time_now() + 1h, .open_until = time_now() + 1h};
}

// A service of the host has the card's first slot, and a container's process takes its turns through a relay.
class RelayedTurns : public testing::Test {
 protected:
  RelayedTurns() {
    const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    fcntl(file.get(), F_OFD_SETLK, &lock);
    card.slots_used = 1;
  }

  // It writes the demand in every slot that it can reach.
  TurnTable& join(bool is_urgent, const edf::Demand& demand) {
    TurnTable& inside = table_in(relay.emplace(file, kOwner, is_urgent).table());
    for (TurnTable::Slot& slot : inside.slots) slot.demand.write(demand);
    inside.slots_used = 1;
    inside.announce();
    EXPECT_TRUE(eventually([&] { return card.slots[1].demand.read().present_until == demand.present_until; }));
    return inside;
  }

  Descriptor file = make_turn_table();
  TurnTable& card = table_in(file.get());
  std::optional<TurnRelay> relay;
};

TEST_F(RelayedTurns, ABackgroundContainerCanForgeNoRequestAndEraseNone) {
  const edf::Demand real = request_of(kStranger);
  card.slots[0].demand.write(real);
  edf::Demand forged = request_of(kStranger);
  forged.band = SmRange::of(0, 16);
  forged.launched_at = time_now();
  forged.drains_at = time_now() + 1h;
  join(false, forged);

  const edf::Demand seen = card.slots[1].demand.read();
  EXPECT_EQ(std::pair(seen.role, seen.user), std::pair(Role::background, kOwner));
  EXPECT_EQ(seen.backlog(forged.launched_at), 2ms);
  EXPECT_FALSE(seen.is_open(time_now()) || seen.is_admitted());
  EXPECT_EQ(card.slots[0].demand.read().open_until, real.open_until);
  EXPECT_EQ(card.slots_used, 2);
}

TEST_F(RelayedTurns, BackgroundContainersLeaveSlotsForOthersAndStillMakeWay) {
  const edf::Demand request = request_of(kStranger);
  card.slots[0].demand.write(request);
  std::list<TurnRelay> crowd;
  for (std::size_t count = 0; count < edf::kMostDemands; ++count) {
    TurnTable& inside = table_in(crowd.emplace_back(file, kOwner, false).table());
    inside.slots_used = 1;
    inside.announce();
    ASSERT_TRUE(eventually([&] { return inside.slots[1].demand.read().open_until == request.open_until; }));
  }
  EXPECT_EQ(card.slots_used, edf::kMostDemands / 2);
}

TEST_F(RelayedTurns, AnUrgentContainersRequestIsAnnouncedUnderItsRealUserAndEndsWithIt) {
  join(true, request_of(kStranger));
  EXPECT_TRUE(card.slots[1].demand.read().is_open(time_now()));
  EXPECT_EQ(card.slots[1].demand.read().user, kOwner);
  EXPECT_TRUE(eventually([&] { return card.changes > 0; }));

  // Its own announcement comes back to it, and stops there.
  std::this_thread::sleep_for(50ms);
  const std::uint32_t changes = card.changes;
  std::this_thread::sleep_for(50ms);
  EXPECT_EQ(card.changes, changes);

  relay.reset();
  EXPECT_FALSE(card.slots[1].demand.read().is_open(time_now()));
}

TEST_F(RelayedTurns, AContainerLearnsOfRequestsAndOnlyWhetherTheyAreItsUsers) {
  TurnTable& inside = join(false, {.user = kOwnerInside, .present_until = time_now() + 1h});
  for (const uid_t user : {kStranger, kOwner}) {
    const std::uint32_t changes = inside.changes;
    const edf::Demand request = request_of(user);
    card.slots[0].demand.write(request);
    card.announce();
    ASSERT_TRUE(eventually([&] { return inside.slots[1].demand.read().open_until == request.open_until; }));
    EXPECT_TRUE(eventually([&] { return inside.changes != changes; }));
    EXPECT_EQ(inside.slots[1].demand.read().user, user == kOwner ? kOwnerInside : ~kOwnerInside);
  }
}

}  // namespace
}  // namespace cotenant
