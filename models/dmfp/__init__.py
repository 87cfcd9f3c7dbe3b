"""The retriever of Wang et al., "DMFP". Equation numbers are that paper's."""
