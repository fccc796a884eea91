smelt_plugin(cuda)
