"""The methods that the RIE paper compares with. They take flat numeric bags only."""
