smelt_plugin(cpu smelt_native)
