smelt_test(graph_test smelt_graph)
