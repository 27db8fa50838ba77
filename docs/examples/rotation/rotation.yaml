kind: rotation
arms: {cusp: {slope: 1}, core: {slope: 0}}
search: {trials: 8, space: {slope: {low: 0, high: 2}}}
