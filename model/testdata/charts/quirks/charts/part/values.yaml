size: 1
shared: {colour: blue}
