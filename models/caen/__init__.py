"""The ranker of Ma et al., "CAEN", RecSys 2022. Equation numbers are that paper's."""
