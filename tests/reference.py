"""The default tokenizer, slow and obvious, for the fast one to be tested against."""

from pix2seq_tok import Box, Keypoints, Label, Marker, Point, Polygon

MASK = 2**64 - 1


def splitmix(stream, number):
    z = (stream + (number + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
    return z ^ z >> 31


def shuffled(items, seed, purpose):
    items, stream = list(items), splitmix(seed, purpose)
    for i in range(1, len(items)):
        j = (splitmix(stream, i) >> 32) * (i + 1) >> 32
        items[i], items[j] = items[j], items[i]
    return items


def record(tok, objects, i):
    def pair(x, y, order):
        bins = [
            round(min(max(v / side, 0), 1) * (tok.bins - 1)) for v, side in ((x, objects.width), (y, objects.height))
        ]
        return bins[::-1] if order.startswith("y") else bins

    ids = []
    for field in tok.layout:
        match field:
            case Point():
                ids += pair(*objects.points[i], field.order)
            case Box():
                sides = [objects.width, objects.height] * 2
                x1, y1, x2, y2 = (min(max(v, 0), side) for v, side in zip(objects.boxes[i], sides, strict=True))
                first = ((x1 + x2) / 2, (y1 + y2) / 2) if field.order == "cxcywh" else (x1, y1)
                second = (x2 - x1, y2 - y1) if field.order.endswith("wh") else (x2, y2)
                ids += pair(*first, field.order) + pair(*second, field.order)
            case Keypoints():
                for joint, flag in zip(objects.keypoints[i], objects.visibility[i], strict=True):
                    ids += pair(*joint, field.order) if flag else [tok.vocab.missing] * 2
            case Polygon():
                for number, ring in enumerate(objects.polygons[i]):
                    ids += [tok.vocab.sep] * field.separators if number else []
                    ids += [token for vertex in ring for token in pair(*vertex, field.order)]
                ids += [tok.vocab.end] if field.end and not field.vertices else []
            case Label():
                ids.append(tok.bins + 3 + int(objects.labels[i]))
            case Marker():
                ids.append(tok.vocab.markers[field.name])
    return ids


def encode(tok, objects, order="given", seed=0, max_objects=10**9, max_tokens=10**9, truncation="head"):
    """The ids, and which object fills each record."""
    index, boxes = list(range(len(objects))), objects.boxes
    if order == "reverse":
        index.reverse()
    elif order == "random":
        index = shuffled(index, seed, 0)
    elif order == "raster":
        index.sort(key=lambda i: (boxes[i, 1], boxes[i, 0]))
    elif order == "distance":
        index.sort(key=lambda i: boxes[i, 0] ** 2 + boxes[i, 1] ** 2)

    kept, length = [], 2
    for i in shuffled(index, seed, 1) if truncation == "random" else index:
        length += len(record(tok, objects, i))
        if len(kept) == max_objects or length > max_tokens:
            break
        kept.append(i)
    index = [i for i in index if i in kept]
    return [tok.bins, *(token for i in index for token in record(tok, objects, i)), tok.bins + 1], index
