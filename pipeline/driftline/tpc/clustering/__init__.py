"""The cluster finder: from the charges of pads and time bins to clusters, each pad row on its own."""
