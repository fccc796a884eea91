cmake_minimum_required(VERSION 3.20)
project(my-plugin LANGUAGES CXX)

find_package(Smelt REQUIRED)
smelt_add_plugin(my-plugin plugin.cc)
