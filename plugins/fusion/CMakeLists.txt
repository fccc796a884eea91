smelt_plugin(fusion)
