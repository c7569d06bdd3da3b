cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)

foreach(needed ament_cmake rosidl_default_generators geometry_msgs)
  find_package(${needed} REQUIRED)
endforeach()

# The wheels name include folders that exist only on the machine that built them.
foreach(package builtin_interfaces geometry_msgs service_msgs std_msgs)
  set(bindings ${package}::${package}__rosidl_generator_py)
  if(TARGET ${bindings})
    set_target_properties(${bindings} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
  endif()
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME} msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()
