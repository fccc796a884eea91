#include "server/host/plugin_set.h"

#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/host/abi/table.h"

namespace smelt::server {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string LoadError(const std::string& folder) {
  return std::string(PluginSet::Load({folder}).status().message());
}

TEST(Loading, TakesALibraryOnceHoweverOftenItIsNamed) {
  const auto set = PluginSet::Load({LIBRARIES "GOOD", LIBRARIES "GOOD/"});
  ASSERT_TRUE(set.ok()) << set.status();
  ASSERT_EQ(set->plugins().size(), 1);
  EXPECT_EQ(set->plugins()[0].name, "bare");
  EXPECT_EQ(set->plugins()[0].version, "1.2");
}

TEST(Loading, NamesTheFileAndTheCause) {
  EXPECT_THAT(LoadError(LIBRARIES "NEWER"),
              AllOf(HasSubstr("NEWER.so"), HasSubstr("version 41"), HasSubstr("has version 1")));
  EXPECT_THAT(LoadError(LIBRARIES "NO_ENTRY"), HasSubstr("does not export smelt_plugin"));
  EXPECT_THAT(LoadError(LIBRARIES "UNRESOLVED"), HasSubstr("defined_nowhere"));
  EXPECT_THAT(LoadError(LIBRARIES "ABSENT"), HasSubstr("cannot read the plugin folder"));
}

// A description that each test spoils in its own way.
class Description : public testing::Test {
 protected:
  static SmeltResult DoNothing(const void*, SmeltCall*, SmeltGraph*) { return SMELT_OK; }

  std::string Add() {
    static const SmeltPlugin* described = nullptr;
    described = &plugin_;
    return std::string(set_.Add([](const SmeltHost*) { return described; }, "a.so").message());
  }

  SmeltOption option_{sizeof(SmeltOption), "size", "", SMELT_OPTION_INT, "3"};
  const SmeltOption* options_[2] = {&option_};
  SmeltPass pass_{
      .struct_size = sizeof(SmeltPass), .name = "tidy", .options = options_, .run = DoNothing};
  const SmeltPass* passes_[3] = {&pass_};
  SmeltPlugin plugin_{sizeof(SmeltPlugin), SMELT_PLUGIN_ABI_VERSION, "first", "1", passes_};
  PluginSet set_;
};

TEST_F(Description, IsAddedWholeOrNotAtAll) {
  ASSERT_EQ(Add(), "");
  EXPECT_THAT(Add(), HasSubstr("is also named \"first\""));
  SmeltPass other = pass_;
  other.name = "other";
  plugin_.name = "second";
  passes_[0] = &other;
  passes_[1] = &pass_;
  EXPECT_THAT(Add(), HasSubstr("the plugin \"first\" already has a pass \"tidy\""));
  EXPECT_EQ(set_.FindPass("other"), nullptr);
  EXPECT_EQ(set_.FindPass("tidy")->plugin, "first");
}

TEST_F(Description, IsChecked) {
  passes_[1] = &pass_;
  EXPECT_THAT(Add(), HasSubstr("already has a pass"));
  pass_.run = nullptr;
  EXPECT_THAT(Add(), HasSubstr("needs either rules or `run`"));
  option_.default_value = "three";
  EXPECT_THAT(Add(), HasSubstr("\"three\" is not of the type of the option \"size\""));
  pass_.name = "stage.tidy";
  EXPECT_THAT(Add(), HasSubstr("lower-case letters"));
  plugin_.error = "no driver is installed";
  EXPECT_EQ(Add(), "cannot load the plugin a.so: no driver is installed");
}

TEST_F(Description, IsReadOnlyAsFarAsItsSize) {
  plugin_.error = "a field that this plugin's SDK did not have";
  plugin_.struct_size = offsetof(SmeltPlugin, error);
  EXPECT_EQ(Add(), "");
}

TEST(Entry, MayThrowOrGiveNothing) {
  PluginSet set;
  const auto throws = [](const SmeltHost*) -> const SmeltPlugin* {
    throw std::range_error("ouch");
  };
  const auto is_null = [](const SmeltHost*) -> const SmeltPlugin* { return nullptr; };
  EXPECT_THAT(set.Add(throws, "a.so").message(), HasSubstr("threw: ouch"));
  EXPECT_THAT(set.Add(is_null, "a.so").message(), HasSubstr("returned null"));
}

TEST(HostTable, HasEveryFunction) {
  const void* slots[sizeof(SmeltHost) / sizeof(void*)];
  std::memcpy(static_cast<void*>(slots), &HostTable(), sizeof slots);
  EXPECT_THAT(slots, testing::Each(testing::NotNull()));
}

}  // namespace
}  // namespace smelt::server
