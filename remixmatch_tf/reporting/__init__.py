"""Tables of runs, and the report on one run. The report's parts are made as follows.

- **Next steps** come in this order: a pool that hurt, a class that only the audit has, an
  unfinished audit, a class with one label, no fair estimate or an interval over 20 points wide,
  suspected labels, a weak or rare class, over 3% of foreign images, more labels if the accuracy is
  under 95%, and using the model if its error is surely under 50%.
- **Intervals** count a group once, and unequal groups as fewer, by Kish's effective sample size. A
  class needs five images to get a recall. If leaving out twins leaves under half of the images, and
  under 20, there is no figure.
- **Cross-validation** guesses the pool anew in each fold, and leaves out a class whose labels all
  lie in one fold. The folds of a training share one run's length.
- **Coverage against error** needs 20 scored images, and is given at confidences of 0.5, 0.7, 0.9
  and 0.99. The stated error is the top of its interval. 0.7 is always recommended, since a
  threshold that was fitted to a few mistakes would jump from run to run.
- **Mistakes** are the 48 surest. **Confusion** is a matrix, or beyond 30 classes the 20 commonest
  mistakes.
- **A class's share of the pool** comes from the graph's guesses without foreign images, or else
  from the model's for up to 2,000 images.
- **The map** is t-SNE of the embeddings of up to 600 pool images and 200 labels. Distances between
  its islands mean little.
- **Unfamiliar images** are up to five k-means groups of the foreign ones, and the six least
  familiar others.
- **Suspected labels** get under 2% from a fold that didn't see them, and under 20% from the guesses
  for the 10 most similar pool images. With only one of these opinions, the limits are 0.3% and 5%,
  and it must agree with two thirds of the labels. A class's only label is never suspected.
- **Typical images** are the middles of six k-means clusters in each of the 30 commonest classes.
- **Collapse** is reported if a class gets under a tenth of its share of the labels, or the guesses'
  perplexity is under 60% of the labels'. The graph's shares, or a protocol's true ones, stand for
  the labels' where they exist. Guesses that fit a survey's shares get no warning.
"""
