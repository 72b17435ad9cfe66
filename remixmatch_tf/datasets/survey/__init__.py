"""`--p_unlabeled=estimate`: compares the pool with the labelled images before training.

1. Images are reduced to 32 pixels, and described by where they resemble 128 random patches. Cached
   backbone features are used as they are.
2. Two tests run on up to 3,000 pool images and about 2,000 labelled ones. One asks whether a
   cross-validated kernel classifier's predictions for the pool fit the labels' proportions. The
   other asks whether the sets' mean features differ. If neither finds a difference, the run trains
   as with `--p_unlabeled=labels`.
3. Otherwise a second classifier learns to tell labelled images from the pool's. An image is drawn
   by its odds of being labelled, cubed, and capped so that three fifths of the labelled images
   would have full weight. This thins out overrepresented and unknown classes alike.
4. The class shares of those draws are solved for, from the first classifier's mistakes on held-out
   labels. The run aligns to these shares, and prints them.
5. The shares misplace a tenth of the draws or more, which is too much where the network errs less.
   So if the first classifier, with at most ten labels a class, has a mean recall 70% of the way
   from guessing to perfect, the classes count as easy and the run doesn't align.

Its limits are these:

- It needs 3 labels in every class, at most 500 classes, and 50 other images in the pool.
- The features see colour, texture and layout. Unknown classes that share those with the known ones
  are drawn as often as any image.
- A darker or more blurred pool distorts the weights. If their mean is under 0.1, the run warns and
  uses the labels' proportions. A milder difference passes unnoticed.
- With very distinct classes, the weights can overshoot, so that the commonest is hardly drawn.
- With under ten labels a class, easy classes may not be recognised. Then try `--noalign` too.
- FlexMatch counts images that are never drawn as unlearnt, so give it `--nothreshold_warmup`.
- A pool that differs is read in full at every start, and for each fold and round.
"""
