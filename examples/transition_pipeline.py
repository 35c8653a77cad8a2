"""Score River's water-flow series by the transition density, inside one of River's own filters.

The filter keeps flagged readings from the model. `Lag` sits in front of it and sees them all, so the model
is always told the true previous reading.
"""

from river import anomaly, datasets

from online_markov import Lag, TransitionDensity

WARM_UP = 100

gate = anomaly.QuantileFilter(TransitionDensity(on="flow", given="flow_lag"), q=0.99)
pipeline = Lag(on="flow") | gate

for i, (features, flow) in enumerate(datasets.WaterFlow()):
    score = pipeline.score_one({"flow": flow})
    if i >= WARM_UP and gate.classify(score):
        print(f"{features['Time']:%Y-%m-%d %H:%M}  flow {flow:7.2f}  surprise {score:5.1f}")
    pipeline.learn_one({"flow": flow})
